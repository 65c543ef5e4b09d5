#include "cli/suggest.h"

#include "base/text.h"

#include <ctype.h>

enum {
    MAX_WORD_SIZE = 32
};

static bool same_letter(char a, char b)
{
    return tolower((uint8_t)a) == tolower((uint8_t)b);
}

/* Counts insertions, deletions, replacements and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size)
{
    size_t cost[MAX_WORD_SIZE + 1][MAX_WORD_SIZE + 1] = {{0}};
    for (size_t i = 0; i <= a_size; i++)
        for (size_t j = 0; j <= b_size; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            size_t best = cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]);
            best = MIN_OF(best, cost[i - 1][j] + 1);
            best = MIN_OF(best, cost[i][j - 1] + 1);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = MIN_OF(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    return cost[a_size][b_size];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
    size_t size = strlen(suggestion->typed);
    if (size > MAX_WORD_SIZE || strlen(candidate) > MAX_WORD_SIZE)
        return;
    size_t distance = edit_distance(suggestion->typed, size, candidate, strlen(candidate));
    bool near =
        distance <= (size > 3 ? 2 : 1) || (size > 1 && text_starts(candidate, suggestion->typed));
    if (near && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}
