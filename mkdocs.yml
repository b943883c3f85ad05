# The manual and the API reference as a website. tools/docs builds it.
site_name: gcrt
docs_dir: build/pages # links to the repository's files, so that README.md and docs/ can refer to each other
site_dir: build/site
use_directory_urls: false # the site opens from the disk
exclude_docs: __pycache__/
theme: readthedocs

strict: true
validation:
  links:
    absolute_links: warn
    anchors: warn
    not_found: warn

markdown_extensions:
  - pymdownx.superfences
  - toc:
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } } # the anchors that GitHub makes

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: null # docstrings are plain Markdown
            filters: ["!^_"]
            heading_level: 3
            inherited_members: [configure, allocate, tensors, add_layer, forward_tail, graph, hints, tail, tail_node] # of private bases
            line_length: 100
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true # such as the members of an enum
            show_labels: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
