#include "gateway/places.h"

static size_t largest_kind(const struct places *places)
{
    size_t largest = 0;
    for (size_t i = 1; i < PLACES_KINDS; i++)
        if (places->kind_size[i] > places->kind_size[largest])
            largest = i;
    return largest;
}

static size_t largest_group(const struct group groups[PLACES_GROUPS_PER_KIND])
{
    size_t largest = 0;
    for (size_t i = 1; i < PLACES_GROUPS_PER_KIND; i++)
        if (groups[i].size > groups[largest].size)
            largest = i;
    return largest;
}

size_t places_choose(const struct places *places)
{
    if (places->first_free < DECISIONS_MAX_ENTRIES)
        return places->first_free;
    const struct group *groups = places->group[largest_kind(places)];
    return groups[largest_group(groups)].first;
}

static void evict(struct places *places)
{
    size_t kind = largest_kind(places);
    struct group *group = &places->group[kind][largest_group(places->group[kind])];
    group->first = places->next[group->first];
    group->size--;
    places->kind_size[kind]--;
}

void places_occupy(struct places *places, size_t index, size_t kind, size_t group)
{
    if (places->taken[index])
        evict(places);
    struct group *queue = &places->group[kind][group];
    if (queue->size++)
        places->next[queue->last] = (uint16_t)index;
    else
        queue->first = (uint16_t)index;
    queue->last = (uint16_t)index;
    places->kind_size[kind]++;
    places->taken[index] = true;
    while (places->first_free < DECISIONS_MAX_ENTRIES && places->taken[places->first_free])
        places->first_free++;
}
