name: Bug report
description: A wrong result, a crash, an unclear error, or something that is too slow
body:
  - type: textarea
    id: problem
    attributes:
      label: What happened, and what did you expect?
      description: Give the command or a short program, and all that it printed.
    validations:
      required: true
  - type: textarea
    id: report
    attributes:
      label: Your GPU's report
      description: >
        Run `gcrt selftest --report report.md`, and paste the file here. It describes the GPU, its driver and your
        versions. If no device opens, paste what `gcrt info` prints instead.
    validations:
      required: true
  - type: textarea
    id: model
    attributes:
      label: The model or the shader
      description: >
        Link or attach it if you can share it. For a model that gives a wrong result, also paste what
        `gcrt compare MODEL` prints: it names the first node that is wrong.
