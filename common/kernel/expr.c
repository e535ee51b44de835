#include "common/kernel/expr.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The length bounds the depth of evaluation, and the nesting that of parsing. */
enum {
    MAX_LENGTH = 1000,
    MAX_NESTING = 32
};

enum operation {
    NUMBER,
    STRING,
    NAME,
    NEGATE,
    NOT,
    CHOOSE,
    OR,
    AND,
    BIT_OR,
    BIT_XOR,
    BIT_AND,
    EQUAL,
    UNEQUAL,
    SHIFT_LEFT,
    SHIFT_RIGHT,
    AT_MOST,
    AT_LEAST,
    LESS,
    GREATER,
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    REMAINDER,
    MIN,
    MAX,
    CDIV,
    NEXT_POW2,
};

/* A symbol comes before any shorter one that it starts with. */
static const struct {
    const char *symbol;
    enum operation operation;
    int precedence;
} operators[] = {
    {"||", OR, 1},          {"&&", AND, 2},       {"|", BIT_OR, 3},    {"^", BIT_XOR, 4},
    {"&", BIT_AND, 5},      {"==", EQUAL, 6},     {"!=", UNEQUAL, 6},  {"<<", SHIFT_LEFT, 8},
    {">>", SHIFT_RIGHT, 8}, {"<=", AT_MOST, 7},   {">=", AT_LEAST, 7}, {"<", LESS, 7},
    {">", GREATER, 7},      {"+", ADD, 9},        {"-", SUBTRACT, 9},  {"*", MULTIPLY, 10},
    {"/", DIVIDE, 10},      {"%", REMAINDER, 10},
};

static const struct {
    const char *name;
    enum operation operation;
    int arguments;
} functions[] = {{"min", MIN, 2}, {"max", MAX, 2}, {"cdiv", CDIV, 2}, {"next_pow2", NEXT_POW2, 1}};

struct node {
    enum operation operation;
    int operands[3];
    int64_t number;
    char *text;
};

/* Operands come before their operator, so the last node is the root. */
struct expr {
    char *source;
    struct node *nodes;
    size_t node_count;
};

/* Parsing functions give a node's index, or -1 after setting `fault`. */
struct parser {
    struct expr *expr;
    const char *at;
    const char *fault;
    int nesting;
};

static int parse_choice(struct parser *parser);

static int fail(struct parser *parser, const char *fault) {
    if (!parser->fault)
        parser->fault = fault;
    return -1;
}

static int add_node(struct parser *parser, struct node node) {
    *ARRAY_APPEND(parser->expr->nodes, parser->expr->node_count) = node;
    return parser->fault ? -1 : (int)parser->expr->node_count - 1;
}

static void skip_spaces(struct parser *parser) {
    parser->at += strspn(parser->at, " \t\r\n");
}

static bool accept(struct parser *parser, char symbol) {
    skip_spaces(parser);
    if (parser->fault || *parser->at != symbol)
        return false;
    parser->at++;
    return true;
}

static int parse_call(struct parser *parser, const char *name, size_t length) {
    for (size_t i = 0; i < ARRAY_LENGTH(functions); i++) {
        if (strlen(functions[i].name) != length || !text_starts_with(name, functions[i].name))
            continue;
        struct node node = {functions[i].operation, {parse_choice(parser)}};
        if (functions[i].arguments == 2)
            node.operands[1] =
                accept(parser, ',') ? parse_choice(parser) : fail(parser, "expected ','");
        return accept(parser, ')') ? add_node(parser, node) : fail(parser, "expected ')'");
    }
    return fail(parser, "unknown function (there are min, max, cdiv and next_pow2)");
}

static int parse_atom(struct parser *parser) {
    const char *start = parser->at;
    if (isdigit((unsigned char)*start)) {
        errno = 0;
        int64_t number = strtoll(start, (char **)&parser->at, 10);
        return errno ? fail(parser, "the number is too large")
                     : add_node(parser, (struct node){NUMBER, .number = number});
    }
    if (*start == '\'') {
        const char *end = strchr(start + 1, '\'');
        if (!end)
            return fail(parser, "the text has no closing quote");
        parser->at = end + 1;
        char *text = xasprintf("%.*s", (int)(end - start - 1), start + 1);
        return add_node(parser, (struct node){STRING, .text = text});
    }
    while (isalnum((unsigned char)*parser->at) || *parser->at == '_')
        parser->at++;
    size_t length = (size_t)(parser->at - start);
    if (!length)
        return fail(parser, "expected a number, a name or '('");
    if (accept(parser, '('))
        return parse_call(parser, start, length);
    return add_node(parser, (struct node){NAME, .text = xasprintf("%.*s", (int)length, start)});
}

static int parse_unary(struct parser *parser) {
    if (parser->fault || parser->nesting == MAX_NESTING)
        return fail(parser, "nested too deeply");
    parser->nesting++;
    int index;
    if (accept(parser, '-')) {
        index = add_node(parser, (struct node){NEGATE, {parse_unary(parser)}});
    } else if (accept(parser, '!')) {
        index = add_node(parser, (struct node){NOT, {parse_unary(parser)}});
    } else if (accept(parser, '(')) {
        index = parse_choice(parser);
        index = accept(parser, ')') ? index : fail(parser, "expected ')'");
    } else {
        index = parse_atom(parser);
    }
    parser->nesting--;
    return index;
}

static int parse_binary(struct parser *parser, int least_precedence) {
    int left = parse_unary(parser);
    while (left >= 0) {
        skip_spaces(parser);
        size_t i = 0;
        while (i < ARRAY_LENGTH(operators) && !text_starts_with(parser->at, operators[i].symbol))
            i++;
        if (i == ARRAY_LENGTH(operators) || operators[i].precedence < least_precedence)
            break;
        parser->at += strlen(operators[i].symbol);
        int right = parse_binary(parser, operators[i].precedence + 1);
        left = add_node(parser, (struct node){operators[i].operation, {left, right}});
    }
    return left;
}

static int parse_choice(struct parser *parser) {
    int condition = parse_binary(parser, 1);
    if (!accept(parser, '?'))
        return condition;
    int yes = parse_choice(parser);
    int no = accept(parser, ':') ? parse_choice(parser) : fail(parser, "expected ':'");
    return add_node(parser, (struct node){CHOOSE, {condition, yes, no}});
}

struct expr *expr_parse(const char *source, struct error *error) {
    if (strlen(source) > MAX_LENGTH) {
        error_set(error, ERROR_INPUT, "an expression is longer than the limit of %d characters",
                  MAX_LENGTH);
        return NULL;
    }
    struct expr *expr = xcalloc(1, sizeof *expr);
    expr->source = xstrdup(source);
    struct parser parser = {.expr = expr, .at = source};
    parse_choice(&parser);
    if (*parser.at)
        fail(&parser, "expected an operator");
    if (!parser.fault)
        return expr;
    error_set(error, ERROR_INPUT, "in \"%s\" at character %d: %s", source,
              (int)(parser.at - source) + 1, parser.fault);
    expr_free(expr);
    return NULL;
}

void expr_free(struct expr *expr) {
    if (!expr)
        return;
    for (size_t i = 0; i < expr->node_count; i++)
        free(expr->nodes[i].text);
    free(expr->nodes);
    free(expr->source);
    free(expr);
}

const char *expr_source(const struct expr *expr) {
    return expr->source;
}

static const json_t *look_up(const char *name, const json_t *const *scopes, size_t count) {
    const json_t *value = NULL;
    for (size_t i = 0; i < count && !value; i++)
        value = json_object_get(scopes[i], name);
    return value;
}

const char *expr_unknown_name(const struct expr *expr, const json_t *const *scopes, size_t count) {
    for (size_t i = 0; i < expr->node_count; i++) {
        if (expr->nodes[i].operation == NAME && !look_up(expr->nodes[i].text, scopes, count))
            return expr->nodes[i].text;
    }
    return NULL;
}

struct evaluation {
    const struct node *nodes;
    const json_t *const *scopes;
    size_t scope_count;
    const char *fault;
};

/* Text, or else a number. */
struct value {
    int64_t number;
    const char *text;
};

static struct value evaluate(struct evaluation *evaluation, int index);

static int64_t refuse(struct evaluation *evaluation, const char *fault) {
    if (!evaluation->fault)
        evaluation->fault = fault;
    return 0;
}

static int64_t evaluate_number(struct evaluation *evaluation, int index) {
    struct value value = evaluate(evaluation, index);
    return value.text ? refuse(evaluation, "text is used as a number") : value.number;
}

static int64_t divide(struct evaluation *evaluation, enum operation operation, int64_t a,
                      int64_t b) {
    if (b == 0)
        return refuse(evaluation, "division by zero");
    if (a == INT64_MIN && b == -1)
        return refuse(evaluation, "overflow");
    if (operation == REMAINDER)
        return a % b;
    return a / b + (operation == CDIV && a % b != 0 && (a < 0) == (b < 0));
}

static int64_t combine(struct evaluation *evaluation, enum operation operation, int64_t a,
                       int64_t b) {
    int64_t result;
    switch (operation) {
    case ADD:
        return __builtin_add_overflow(a, b, &result) ? refuse(evaluation, "overflow") : result;
    case SUBTRACT:
        return __builtin_sub_overflow(a, b, &result) ? refuse(evaluation, "overflow") : result;
    case MULTIPLY:
        return __builtin_mul_overflow(a, b, &result) ? refuse(evaluation, "overflow") : result;
    case SHIFT_LEFT:
    case SHIFT_RIGHT:
        if (b < 0 || b > 62)
            return refuse(evaluation, "a shift must be by 0 to 62");
        return operation == SHIFT_RIGHT ? a >> b
                                        : combine(evaluation, MULTIPLY, a, INT64_C(1) << b);
    case BIT_OR:
        return a | b;
    case BIT_XOR:
        return a ^ b;
    case BIT_AND:
        return a & b;
    case AT_MOST:
        return a <= b;
    case AT_LEAST:
        return a >= b;
    case LESS:
        return a < b;
    case GREATER:
        return a > b;
    case MIN:
        return a < b ? a : b;
    case MAX:
        return a > b ? a : b;
    default:
        return divide(evaluation, operation, a, b);
    }
}

static int64_t apply(struct evaluation *evaluation, const struct node *node) {
    if (node->operation == EQUAL || node->operation == UNEQUAL) {
        struct value a = evaluate(evaluation, node->operands[0]);
        struct value b = evaluate(evaluation, node->operands[1]);
        return (a.number == b.number && text_equal(a.text, b.text)) == (node->operation == EQUAL);
    }
    int64_t first = evaluate_number(evaluation, node->operands[0]);
    switch (node->operation) {
    case NEGATE:
        return combine(evaluation, SUBTRACT, 0, first);
    case NOT:
        return !first;
    case NEXT_POW2:
        return first <= 1 ? 1 : combine(evaluation, SHIFT_LEFT, 1, 64 - __builtin_clzll(first - 1));
    case OR:
        return first || evaluate_number(evaluation, node->operands[1]);
    case AND:
        return first && evaluate_number(evaluation, node->operands[1]);
    default:
        return combine(evaluation, node->operation, first,
                       evaluate_number(evaluation, node->operands[1]));
    }
}

static struct value evaluate(struct evaluation *evaluation, int index) {
    const struct node *node = &evaluation->nodes[index];
    if (node->operation == NUMBER || node->operation == STRING)
        return (struct value){node->number, node->text};
    if (node->operation == CHOOSE)
        return evaluate(evaluation,
                        node->operands[evaluate_number(evaluation, node->operands[0]) ? 1 : 2]);
    if (node->operation != NAME)
        return (struct value){apply(evaluation, node)};

    const json_t *value = look_up(node->text, evaluation->scopes, evaluation->scope_count);
    if (json_is_boolean(value))
        return (struct value){json_is_true(value)};
    if (!json_is_integer(value) && !json_is_string(value))
        refuse(evaluation, "a name has neither an integer nor text as its value");
    return (struct value){json_integer_value(value), json_string_value(value)};
}

bool expr_evaluate(const struct expr *expr, const json_t *const *scopes, size_t count,
                   int64_t *result, struct error *error) {
    struct evaluation evaluation = {expr->nodes, scopes, count, NULL};
    *result = evaluate_number(&evaluation, (int)expr->node_count - 1);
    if (!evaluation.fault)
        return true;
    const char *unknown = expr_unknown_name(expr, scopes, count);
    if (unknown)
        return error_set(error, ERROR_INPUT, "in \"%s\": unknown name %s", expr->source, unknown);
    return error_set(error, ERROR_INPUT, "in \"%s\": %s", expr->source, evaluation.fault);
}

bool expr_evaluate_json(const json_t *value, const json_t *const *scopes, size_t count,
                        int64_t *result, struct error *error) {
    *result = json_integer_value(value);
    if (!json_is_string(value))
        return json_is_integer(value) ||
               error_set(error, ERROR_INPUT, "expected an integer, or an expression in quotes");
    struct expr *expr = expr_parse(json_string_value(value), error);
    bool ok = expr && expr_evaluate(expr, scopes, count, result, error);
    expr_free(expr);
    return ok;
}
