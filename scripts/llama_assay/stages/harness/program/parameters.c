// A case's parameters: reading them from its line, drawing them, and writing the line again.
#include "harness.h"

#define MOST_PARAMETERS 96
// So many attempts keep the type that the first one drew, or cheap types would crowd out the rest.
#define ATTEMPTS_OF_A_TYPE 60

static struct { const char *name, *value; } line[MOST_PARAMETERS];
static struct { const char *name; char value[64]; bool is_simplest; } chosen[MOST_PARAMETERS];
static int line_count, chosen_count, attempt, percent_drawn;
static bool has_unknown_value;
static uint64_t draw_seed;

Chance chance_for(uint64_t seed, const char *name) {
    for (const char *letter = name;; letter++) {
        seed = (seed ^ seed >> 31 ^ (unsigned char) *letter) * 0x9e3779b97f4a7c15u + 1;
        if (!*letter) return (Chance) {seed ^ seed >> 29};
    }
}

const char *read_case(char *text) {
    const char *op = strtok(text, " \n");
    line_count = 0;
    for (char *each; line_count < MOST_PARAMETERS && (each = strtok(NULL, " \n")); line_count++) {
        char *sign = strchr(each, '=');
        if (sign) *sign = 0;
        line[line_count].name = each, line[line_count].value = sign ? sign + 1 : "1";
    }
    draw_seed = given_number("@draw");
    begin_attempt(0, 0);
    return op ? op : "";
}

// Of two with one name, the later counts.
const char *given(const char *name) {
    const char *value = NULL;
    for (int n = 0; n < line_count; n++)
        if (is(line[n].name, name)) value = line[n].value;
    return value;
}

int64_t given_number(const char *name) { return given(name) ? atoll(given(name)) : 0; }

void begin_attempt(int number, int percent) {
    attempt = number, percent_drawn = percent, chosen_count = 0, has_unknown_value = false;
}

static bool is_drawn(const char *name, bool lasting, Chance *chance) {
    if (!attempt || (is(name, "threads") && given("@threads"))) return false;
    int round = lasting ? attempt / ATTEMPTS_OF_A_TYPE : attempt;
    *chance = chance_for(draw_seed + ((uint64_t) round << 40), name);
    return lasting ? !given("@keep") : below(chance, 100) < percent_drawn;
}

// A parameter that is asked for twice has one value.
static const char *choose(const char *name, const char *value, int length, bool is_simplest) {
    for (int n = 0; n < chosen_count; n++)
        if (is(chosen[n].name, name)) return chosen[n].value;
    if (chosen_count == MOST_PARAMETERS) fail("too many parameters", name);
    chosen[chosen_count].name = name, chosen[chosen_count].is_simplest = is_simplest;
    snprintf(chosen[chosen_count].value, sizeof chosen->value, "%.*s", length, value);
    return chosen[chosen_count++].value;
}

static int64_t number(const char *name, int64_t step, int64_t least, int64_t most, int64_t (*draw)(Chance *, int64_t, int64_t)) {
    Chance chance;
    // A model's sizes are beyond those that are drawn.
    most = given("@timed") ? INT32_MAX : most < least ? least : most;
    int64_t value = is_drawn(name, false, &chance) ? draw(&chance, least, most) : given(name) ? given_number(name) / step : least;
    has_unknown_value |= given("@timed") && given(name) && value * step != given_number(name);
    value = value < least ? least : value > most ? most : value;
    char text[24];
    return atoll(choose(name, text, sprintf(text, "%lld", (long long) (value * step)), value == least));
}

static int64_t draw_size(Chance *chance, int64_t least, int64_t most) {
    int64_t span = most - least + 1, kind = below(chance, 100);
    int64_t spread = least + (int64_t) pow(span + 1, next(chance) * 0x1p-32) - 1, value = spread, power = 1;
    while (2 * power <= spread) power *= 2;
    if (kind < 15) value = least + below(chance, span < 10 ? span : 10);
    else if (kind < 55) value = power * (2 + below(chance, 3)) / 2 + (int[]) {0, 0, -1, 1}[below(chance, 4)];
    else if (kind < 70) value = spread / 8 * 8;
    return value < least || value > most ? spread : value;
}

static int64_t draw_few(Chance *chance, int64_t least, int64_t most) {
    return below(chance, 2) || least == most ? least : draw_size(chance, least + 1, most);
}

static int64_t draw_threads(Chance *chance, int64_t least, int64_t most) {
    int64_t kind = below(chance, 100), top = kind < 22 ? 1 : kind < 67 ? 4 : kind < 86 ? 8 : kind < 95 ? 16 : kind < 98 ? 32 : 64;
    top = top < most ? top : most;
    return top <= 4 ? top - below(chance, top > least ? top - least : 1) : top - below(chance, top / 2);
}

int64_t size(const char *name, int64_t least, int64_t most) { return number(name, 1, least, most, draw_size); }
int64_t blocks(const char *name, int64_t step, int64_t most) { return number(name, step, 1, most / step, draw_size); }
int64_t few(const char *name, int64_t least, int64_t most) { return number(name, 1, least, most, draw_few); }

int thread_count(void) {
    return number("threads", 1, 1, given("@most_threads") ? given_number("@most_threads") : 512, draw_threads);
}

bool flag(const char *name, int percent) {
    Chance chance;
    bool value = is_drawn(name, false, &chance) ? below(&chance, 100) < percent : given_number(name);
    return *choose(name, value ? "1" : "0", 1, !value) == '1';
}

static const char *one_of(const char *name, const char *words, bool lasting) {
    Chance chance;
    const char *wanted = given(name), *starts[256], *found = words;
    int count = 0;
    for (const char *each = words; *each && count < 256; each += strcspn(each, " "), each += *each == ' ') starts[count++] = each;
    if (is_drawn(name, lasting, &chance)) {
        found = starts[below(&chance, count)];
    } else if (wanted) {
        int n = 0;
        while (n < count && !(strcspn(starts[n], " ") == strlen(wanted) && !strncmp(starts[n], wanted, strlen(wanted)))) n++;
        found = n < count ? starts[n] : words, has_unknown_value |= n == count;
    }
    size_t length = strcspn(found, " ");
    bool is_first = length == strcspn(words, " ") && !strncmp(found, words, length);
    return choose(name, found, length, is_first);
}

const char *word(const char *name, const char *words) { return one_of(name, words, false); }
const char *lasting_word(const char *name, const char *words) { return one_of(name, words, true); }
float real(const char *name, const char *words) { return strtof(word(name, words), NULL); }

enum ggml_type type(const char *name, const char *words) {
    const char *found = lasting_word(name, words ? words : weight_types());
    for (int n = 0; n < GGML_TYPE_COUNT; n++)
        if (ggml_type_name(n) && is(ggml_type_name(n), found)) return n;
    return GGML_TYPE_F32;
}

const char *case_text(void) {
    static char text[MOST_PARAMETERS * 96];
    char *end = text;
    *end = 0;
    for (int n = 0; n < chosen_count; n++)
        if (!chosen[n].is_simplest) end += sprintf(end, " %s=%s", chosen[n].name, chosen[n].value);
    return text;
}

bool has_unknown_word(void) { return has_unknown_value; }
