resources: [ring.yaml, web.yaml]
