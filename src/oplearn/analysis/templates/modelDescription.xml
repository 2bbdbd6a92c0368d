<?xml version="1.0" encoding="UTF-8"?>
<fmiModelDescription fmiVersion="2.0" modelName="{{ name }}" guid="{{ guid }}"
    description="A surrogate model, whose outputs follow its inputs at once. {{ promise or '' }}"
    generationTool="oplearn {{ version }}" numberOfEventIndicators="0">
  {%- for kind in ("ModelExchange", "CoSimulation") %}
  <{{ kind }} modelIdentifier="{{ name }}" canNotUseMemoryManagementFunctions="true"
    {%- if kind == "CoSimulation" %} canHandleVariableCommunicationStepSize="true"{% endif %}>
    <SourceFiles><File name="model.c"/></SourceFiles>
  </{{ kind }}>
  {%- endfor %}
  {%- set units = (inputs + outputs) | map(attribute="unit") | select | unique(case_sensitive=true) | list %}
  {%- if units %}
  <UnitDefinitions>{% for unit in units %}<Unit name="{{ unit }}"/>{% endfor %}</UnitDefinitions>
  {%- endif %}
  <LogCategories><Category name="logStatusWarning"/></LogCategories>
  <ModelVariables>
    {%- for one in inputs + outputs %}
    <ScalarVariable name="{{ one.name }}" valueReference="{{ loop.index0 }}"
        causality="{{ 'input' if one.ends else 'output' }}" description="{{ one.description }}">
      <Real{% if one.unit %} unit="{{ one.unit }}"{% endif %}
        {%- if one.ends %} start="{{ one.start }}" min="{{ one.ends[0] }}" max="{{ one.ends[1] }}"{% endif %}/>
    </ScalarVariable>
    {%- endfor %}
  </ModelVariables>
  <ModelStructure>
    {%- for kind in ("Outputs", "InitialUnknowns") %}
    <{{ kind }}>{% for one in outputs %}<Unknown index="{{ inputs | length + loop.index }}"/>{% endfor %}</{{ kind }}>
    {%- endfor %}
  </ModelStructure>
</fmiModelDescription>
