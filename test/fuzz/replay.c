/*
 * The main of a fuzz target that is built without libFuzzer. It runs the inputs in NAME.hex, one
 * on each line, and seeded mutations of them. Given files, it runs those.
 */
#include "fuzz.h"

#include <errno.h>
#include <stdio.h>

enum {
    LONGEST_INPUT = 4096,
    MUTATIONS = 40
};

static uint8_t bytes[LONGEST_INPUT];

static void run_with_mutations(size_t size, int line)
{
    uint64_t random = test_seed() << 32 | line;

    for (int i = 0; i <= MUTATIONS; i++) {
        const size_t place = test_random(&random) % size;
        const uint8_t bits = i == 0 ? 0 : 1 << test_random(&random) % 8;

        test_trying("line %d, with bits %#x of byte %zu flipped", line, bits, place);
        bytes[place] ^= bits;
        LLVMFuzzerTestOneInput(bytes, size);
        bytes[place] ^= bits;
    }
}

static int replay(FILE *file)
{
    char text[2 * LONGEST_INPUT + 2];
    int count = 0;

    for (int line = 1; fgets(text, sizeof(text), file) != NULL; line++) {
        const size_t size = strspn(text, "0123456789ABCDEF") / 2;

        CHECK(text[0] == '#' || text[2 * size] == '\n');
        for (size_t i = 0; i < size; i++)
            bytes[i] = strtoul((char[]){text[2 * i], text[2 * i + 1], '\0'}, NULL, 16);
        if (size != 0)
            run_with_mutations(size, line);
        count += size != 0;
    }
    return count;
}

static FILE *open_input(const char *path)
{
    FILE *file = fopen(path, "re");

    if (file == NULL)
        FAIL("cannot open %s: %s", path, strerror(errno));
    return file;
}

int main(int argc, char **argv)
{
    const char *folder = getenv("srcdir");
    char path[4096];

    LLVMFuzzerInitialize(&argc, &argv);
    for (int i = 1; i < argc; i++) {
        FILE *file = open_input(argv[i]);

        LLVMFuzzerTestOneInput(bytes, fread(bytes, 1, sizeof(bytes), file));
        fclose(file);
    }
    if (argc == 1) {
        snprintf(path, sizeof(path), "%s/%s.hex", folder != NULL ? folder : ".",
                 program_invocation_short_name);
        FILE *file = open_input(path);
        const int count = replay(file);

        fclose(file);
        CHECK(count > 0);
        printf("ran %d inputs, and %d mutations of each\n", count, MUTATIONS);
    }
    return TEST_PASSED;
}
