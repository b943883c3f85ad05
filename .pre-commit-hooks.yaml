- id: gcrt-validate
  name: gcrt validate
  description: Finds races, wild indices and limit violations in compute shaders. Needs glslangValidator on PATH.
  language: python
  # Includes and other stages have these endings too; --only-compute names those and skips them.
  entry: gcrt validate --no-driver --only-compute
  files: (?i)\.(comp|csh|compute|glsl)$
  require_serial: true # gcrt starts its own processes
