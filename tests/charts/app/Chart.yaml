apiVersion: v2
name: app
description: Renders whatever the tests and the demo ask for
version: 1.0.0
