#include "ingredient.h"

#include <string.h>

static const struct {
    const char *name;
    unsigned rarity;
    const char *meaning;
} table[] = {
#define X(id, name, rarity, meaning) {name, rarity, meaning},
    INGREDIENTS(X)
#undef X
};

unsigned ingredient_rarity(enum ingredient ingredient)
{
    return table[ingredient].rarity;
}

bool ingredients_parse(const char *list, ingredient_set *set)
{
    while (*list) {
        size_t length = strcspn(list, ",");
        int i = 0;

        while (i < INGREDIENT_COUNT &&
               (strlen(table[i].name) != length || strncmp(table[i].name, list, length) != 0))
            i++;
        if (i == INGREDIENT_COUNT)
            return false;
        *set |= set_of(i);
        list += length + (list[length] == ',');
    }
    return true;
}

void ingredients_print(FILE *out, ingredient_set set)
{
    const char *comma = "";

    for (int i = 0; i < INGREDIENT_COUNT; i++) {
        if (set & set_of(i)) {
            fprintf(out, "%s%s", comma, table[i].name);
            comma = ",";
        }
    }
}

void ingredients_explain(FILE *out)
{
    for (int i = 0; i < INGREDIENT_COUNT; i++)
        fprintf(out, "  %-14s%s\n", table[i].name, table[i].meaning);
}
