greeting: hello
image: app
resources:
  limits:
    cpu: 100m
# Not set by default:
#   replicas  adds a Deployment
#   objects   a list of more objects
#   raw       a template
#   hooks     the image of a hook Job, by the hook's name
