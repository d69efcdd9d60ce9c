apiVersion: v2
name: shturval-services-crds
description: The CustomResourceDefinitions of shturval-operator
type: application
version: 0.1.0
appVersion: 0.1.0
