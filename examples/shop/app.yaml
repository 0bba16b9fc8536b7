# In Helm's order: the ConfigMap and the Service come before the Deployment that will own them.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: storefront-config
  namespace: shop
  labels:
    app: storefront
data:
  CURRENCY: EUR
---
apiVersion: v1
kind: Service
metadata:
  name: storefront
  namespace: shop
  labels:
    app: storefront
spec:
  selector:
    app: storefront
  ports:
  - port: 80
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: storefront
  namespace: shop
  labels:
    app: storefront
spec:
  selector:
    matchLabels:
      app: storefront
  template:
    metadata:
      labels:
        app: storefront
    spec:
      containers:
      - name: web
        image: nginx:stable
        envFrom:
        - configMapRef:
            name: storefront-config
