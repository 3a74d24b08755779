/* The release of UCX whose transport interface this is. */
#ifndef UCT_VERSION_H
#define UCT_VERSION_H

#define UCT_VERNO_MAJOR  1
#define UCT_VERNO_MINOR  22
#define UCT_VERNO_PATCH  0
#define UCT_VERNO_STRING "1.22.0"

#define UCT_MAJOR_BIT 24UL
#define UCT_MINOR_BIT 16UL

#define UCT_VERSION(_major, _minor) ((_major) << UCT_MAJOR_BIT | (_minor) << UCT_MINOR_BIT)
#define UCT_API                     UCT_VERSION(UCT_VERNO_MAJOR + 0L, UCT_VERNO_MINOR + 0L)

#endif
