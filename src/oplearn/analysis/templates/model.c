/* A surrogate model, written by oplearn {{ version }}. Its outputs follow its inputs at once.
 *
 * The model is a list of operations on single numbers. The memory holds the inputs, then the
 * constants, and then the result of each operation. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "fmi2Functions.h"

enum {
    INPUTS = {{ tape.inputs }},
    OUTPUTS = {{ tape.outputs | length }},
    CONSTANTS = {{ tape.constants | length }},
    OPERATIONS = {{ tape.operations | length }}
};

#define inf INFINITY
#define nan NAN
static const double starts[] = { {{ inputs | map(attribute="start") | join(", ") }} };
static const int outputs[] = { {{ tape.outputs | join(", ") }} };
static const double constants[] = {
{{ tape.constants.tolist() | join(",\n") }}
};
/* For each: its number, and the addresses of its operands. */
static const int operations[] = {
{% for row in tape.operations.tolist() %}{{ row | join(",") }},
{% endfor %}};

typedef struct {
    fmi2CallbackFunctions callbacks;
    char name[256];
    int is_current, was_outside;
    double memory[INPUTS + CONSTANTS + OPERATIONS];
} Model;

static void compute(Model *model) {
    double *memory = model->memory, *result = memory + INPUTS + CONSTANTS;
    for (const int *step = operations; step < operations + 4 * OPERATIONS; step += 4, result++) {
        double a = memory[step[1]], b = memory[step[2]], c = memory[step[3]];
        switch (step[0]) {
        {%- for expression in operations.values() %}
        case {{ loop.index0 }}: *result = {{ expression }}; break;
        {%- endfor %}
        }
    }
    int is_outside = memory[outputs[OUTPUTS - 1]] != 0;
    if (is_outside && !model->was_outside && model->callbacks.logger)
        model->callbacks.logger(model->callbacks.componentEnvironment, model->name, fmi2Warning,
                                "logStatusWarning",
                                "The inputs are unlike those of training. Check their units.");
    model->is_current = 1, model->was_outside = is_outside;
}

const char *fmi2GetTypesPlatform(void) { return fmi2TypesPlatform; }
const char *fmi2GetVersion(void) { return fmi2Version; }

fmi2Status fmi2Reset(fmi2Component c) {
    Model *model = c;
    memcpy(model->memory, starts, sizeof starts);
    memcpy(model->memory + INPUTS, constants, sizeof constants);
    model->is_current = model->was_outside = 0;
    return fmi2OK;
}

fmi2Component fmi2Instantiate(fmi2String name, fmi2Type type, fmi2String guid, fmi2String resources,
                              const fmi2CallbackFunctions *callbacks, fmi2Boolean visible,
                              fmi2Boolean logging) {
    Model *model = guid && !strcmp(guid, "{{ guid }}") ? calloc(1, sizeof(Model)) : NULL;
    if (!model) return NULL;
    if (callbacks) memcpy(&model->callbacks, callbacks, sizeof *callbacks);
    strncpy(model->name, name ? name : "", sizeof model->name - 1);
    fmi2Reset(model);
    return model;
}

void fmi2FreeInstance(fmi2Component c) { free(c); }

fmi2Status fmi2SetReal(fmi2Component c, const fmi2ValueReference numbers[], size_t count,
                       const fmi2Real values[]) {
    Model *model = c;
    for (size_t i = 0; i < count; i++) {
        if (numbers[i] >= INPUTS) return fmi2Error;
        model->is_current &= model->memory[numbers[i]] == values[i];
        model->memory[numbers[i]] = values[i];
    }
    return fmi2OK;
}

fmi2Status fmi2GetReal(fmi2Component c, const fmi2ValueReference numbers[], size_t count,
                       fmi2Real values[]) {
    Model *model = c;
    for (size_t i = 0; i < count; i++) {
        if (numbers[i] >= INPUTS + OUTPUTS) return fmi2Error;
        if (numbers[i] >= INPUTS && !model->is_current) compute(model);
        values[i] = model->memory[numbers[i] < INPUTS ? numbers[i] : outputs[numbers[i] - INPUTS]];
    }
    return fmi2OK;
}

fmi2Status fmi2NewDiscreteStates(fmi2Component c, fmi2EventInfo *events) {
    memset(events, 0, sizeof *events);
    return fmi2OK;
}

fmi2Status fmi2CompletedIntegratorStep(fmi2Component c, fmi2Boolean final, fmi2Boolean *event,
                                       fmi2Boolean *end) {
    *event = *end = fmi2False;
    return fmi2OK;
}

/* The model has no states, no events and no variables but real ones. */
#define NUMBERS const fmi2ValueReference numbers[], size_t count
#define IDLE(name, ...) fmi2Status name(__VA_ARGS__) { return fmi2OK; }
#define EMPTY(name, type) fmi2Status name(fmi2Component c, NUMBERS, type values[]) { return count ? fmi2Error : fmi2OK; }
#define ABSENT(name, ...) fmi2Status name(fmi2Component c, __VA_ARGS__) { return fmi2Error; }
#define NO_STATUS(name, type) fmi2Status name(fmi2Component c, const fmi2StatusKind kind, type *value) { return fmi2Discard; }

IDLE(fmi2SetDebugLogging, fmi2Component c, fmi2Boolean on, size_t count, const fmi2String kinds[])
IDLE(fmi2SetupExperiment, fmi2Component c, fmi2Boolean a, fmi2Real b, fmi2Real d, fmi2Boolean e, fmi2Real f)
IDLE(fmi2EnterInitializationMode, fmi2Component c)
IDLE(fmi2ExitInitializationMode, fmi2Component c)
IDLE(fmi2Terminate, fmi2Component c)
IDLE(fmi2EnterEventMode, fmi2Component c)
IDLE(fmi2EnterContinuousTimeMode, fmi2Component c)
IDLE(fmi2SetTime, fmi2Component c, fmi2Real time)
IDLE(fmi2SetContinuousStates, fmi2Component c, const fmi2Real x[], size_t count)
IDLE(fmi2GetContinuousStates, fmi2Component c, fmi2Real x[], size_t count)
IDLE(fmi2GetNominalsOfContinuousStates, fmi2Component c, fmi2Real x[], size_t count)
IDLE(fmi2GetDerivatives, fmi2Component c, fmi2Real x[], size_t count)
IDLE(fmi2GetEventIndicators, fmi2Component c, fmi2Real x[], size_t count)
IDLE(fmi2DoStep, fmi2Component c, fmi2Real time, fmi2Real step, fmi2Boolean final)
IDLE(fmi2CancelStep, fmi2Component c)
EMPTY(fmi2GetInteger, fmi2Integer)
EMPTY(fmi2GetBoolean, fmi2Boolean)
EMPTY(fmi2GetString, fmi2String)
EMPTY(fmi2SetInteger, const fmi2Integer)
EMPTY(fmi2SetBoolean, const fmi2Boolean)
EMPTY(fmi2SetString, const fmi2String)
ABSENT(fmi2GetFMUstate, fmi2FMUstate *state)
ABSENT(fmi2SetFMUstate, fmi2FMUstate state)
ABSENT(fmi2FreeFMUstate, fmi2FMUstate *state)
ABSENT(fmi2SerializedFMUstateSize, fmi2FMUstate state, size_t *size)
ABSENT(fmi2SerializeFMUstate, fmi2FMUstate state, fmi2Byte bytes[], size_t size)
ABSENT(fmi2DeSerializeFMUstate, const fmi2Byte bytes[], size_t size, fmi2FMUstate *state)
ABSENT(fmi2GetDirectionalDerivative, NUMBERS, const fmi2ValueReference known[], size_t size, const fmi2Real a[], fmi2Real b[])
ABSENT(fmi2SetRealInputDerivatives, NUMBERS, const fmi2Integer orders[], const fmi2Real values[])
ABSENT(fmi2GetRealOutputDerivatives, NUMBERS, const fmi2Integer orders[], fmi2Real values[])
NO_STATUS(fmi2GetStatus, fmi2Status)
NO_STATUS(fmi2GetRealStatus, fmi2Real)
NO_STATUS(fmi2GetIntegerStatus, fmi2Integer)
NO_STATUS(fmi2GetBooleanStatus, fmi2Boolean)
NO_STATUS(fmi2GetStringStatus, fmi2String)
