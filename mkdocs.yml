site_name: asd
strict: true
use_directory_urls: false
theme: {name: readthedocs, highlightjs: false}
validation: {anchors: warn, omitted_files: warn, absolute_links: warn, unrecognized_links: warn}

nav:
  - index.md
  - For engineers: [guide.md, data.md, explain.md, monitor.md, deploy.md, method.md]
  - For researchers: [recipes.md, training.md, python.md, extending.md, dcase.md, papers.md]
  - Measurements: [results.md, performance.md]
  - Reference: [api/detector.md, api/data.md, api/nn.md, api/scorers.md, api/training.md, format.md, architecture.md]

markdown_extensions: [tables, pymdownx.superfences, pymdownx.highlight]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            merge_init_into_class: true
            filters: ["!^_"]
            docstring_options: {returns_named_value: false, returns_multiple_items: false}
