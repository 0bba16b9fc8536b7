# Put your own gotk-components.yaml here: the one from `flux bootstrap`, or from `flux install --export`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [gotk-components.yaml]
