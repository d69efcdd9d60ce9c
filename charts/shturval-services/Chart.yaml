apiVersion: v2
name: shturval-services
description: shturval-operator, which runs a cluster's services as Helm releases
type: application
version: 0.1.0
appVersion: 0.1.0
