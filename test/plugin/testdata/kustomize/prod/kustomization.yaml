namespace: prod
namePrefix: eu-
resources: [../base]
