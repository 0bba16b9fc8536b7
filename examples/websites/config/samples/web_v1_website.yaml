apiVersion: web.example.com/v1
kind: Website
metadata: {name: blog}
spec: {revision: v1}
