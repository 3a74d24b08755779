/* Token pasting, and loops over macro arguments (at most six) for clients that generate classes. */
#ifndef UCS_PREPROCESSOR_H
#define UCS_PREPROCESSOR_H

/* QUOTE takes its argument as written. MAKE_STRING and TOKENPASTE expand theirs first. */
#define UCS_PP_QUOTE(_text)              #_text
#define UCS_PP_MAKE_STRING(_text)        UCS_PP_QUOTE(_text)
#define UCS_PP_GLUE(_left, _right)       _left##_right
#define UCS_PP_TOKENPASTE(_left, _right) UCS_PP_GLUE(_left, _right)
#define UCS_PP_APPEND_UNIQUE_ID(_name)   UCS_PP_TOKENPASTE(_name, __COUNTER__)

#define UCS_PP_EIGHTH(_a, _b, _c, _d, _e, _f, _g, _h, ...) _h

#define UCS_PP_NUM_ARGS(...) UCS_PP_EIGHTH(~, ##__VA_ARGS__, 6, 5, 4, 3, 2, 1, 0, ~)

/* Calls _family followed by the number of items. */
#define UCS_PP_BY_COUNT(_family, ...) UCS_PP_TOKENPASTE(_family, UCS_PP_NUM_ARGS(__VA_ARGS__))

/* UCS_PP_SEQ(3) is 0, 1, 2. */
#define UCS_PP_SEQ(_count) UCS_PP_TOKENPASTE(UCS_PP_SEQ, _count)()
#define UCS_PP_SEQ0()
#define UCS_PP_SEQ1() 0
#define UCS_PP_SEQ2() 0, 1
#define UCS_PP_SEQ3() 0, 1, 2
#define UCS_PP_SEQ4() 0, 1, 2, 3
#define UCS_PP_SEQ5() 0, 1, 2, 3, 4
#define UCS_PP_SEQ6() 0, 1, 2, 3, 4, 5

/* UCS_PP_FOREACH(f, x, a, b) is f(x, a) f(x, b). */
#define UCS_PP_FOREACH(_f, _x, ...) UCS_PP_BY_COUNT(UCS_PP_EACH, __VA_ARGS__)(_f, _x, __VA_ARGS__)
#define UCS_PP_EACH0(...)
#define UCS_PP_EACH1(_f, _x, _item)      _f(_x, _item)
#define UCS_PP_EACH2(_f, _x, _item, ...) _f(_x, _item) UCS_PP_EACH1(_f, _x, __VA_ARGS__)
#define UCS_PP_EACH3(_f, _x, _item, ...) _f(_x, _item) UCS_PP_EACH2(_f, _x, __VA_ARGS__)
#define UCS_PP_EACH4(_f, _x, _item, ...) _f(_x, _item) UCS_PP_EACH3(_f, _x, __VA_ARGS__)
#define UCS_PP_EACH5(_f, _x, _item, ...) _f(_x, _item) UCS_PP_EACH4(_f, _x, __VA_ARGS__)
#define UCS_PP_EACH6(_f, _x, _item, ...) _f(_x, _item) UCS_PP_EACH5(_f, _x, __VA_ARGS__)

/* UCS_PP_ZIP((a, b), (c, d)) is (a, c), (b, d). */
#define UCS_PP_ZIP(_p, _q)       UCS_PP_TOKENPASTE(UCS_PP_ZIP, UCS_PP_NUM_ARGS _p)(_p, _q)
#define UCS_PP_FIRST(_item, ...) _item
#define UCS_PP_REST(_item, ...)  (__VA_ARGS__)
#define UCS_PP_ZIP0(_p, _q)
#define UCS_PP_ZIP1(_p, _q) (UCS_PP_FIRST _p, UCS_PP_FIRST _q)
#define UCS_PP_ZIP2(_p, _q) UCS_PP_ZIP1(_p, _q), UCS_PP_ZIP1(UCS_PP_REST _p, UCS_PP_REST _q)
#define UCS_PP_ZIP3(_p, _q) UCS_PP_ZIP1(_p, _q), UCS_PP_ZIP2(UCS_PP_REST _p, UCS_PP_REST _q)
#define UCS_PP_ZIP4(_p, _q) UCS_PP_ZIP1(_p, _q), UCS_PP_ZIP3(UCS_PP_REST _p, UCS_PP_REST _q)
#define UCS_PP_ZIP5(_p, _q) UCS_PP_ZIP1(_p, _q), UCS_PP_ZIP4(UCS_PP_REST _p, UCS_PP_REST _q)
#define UCS_PP_ZIP6(_p, _q) UCS_PP_ZIP1(_p, _q), UCS_PP_ZIP5(UCS_PP_REST _p, UCS_PP_REST _q)

#endif
