replicas: 1
ui: {color: blue, message: hello}
env: [{name: DEBUG}]
