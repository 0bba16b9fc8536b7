apiVersion: v2
name: hook
version: 0.1.0
