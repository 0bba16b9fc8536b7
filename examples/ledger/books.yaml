apiVersion: v1
kind: Namespace
metadata:
  name: books
  labels:
    example.com/ledger: "true"
---
apiVersion: ledger.example.com/v1
kind: Ledger
metadata: {name: ledger, namespace: books}
---
apiVersion: ledger.example.com/v1
kind: Entry
metadata: {name: sales, namespace: books}
spec: {amount: 120}
---
apiVersion: ledger.example.com/v1
kind: Entry
metadata: {name: rent, namespace: books}
spec: {amount: -50}
