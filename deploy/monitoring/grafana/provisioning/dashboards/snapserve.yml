apiVersion: 1
providers:
  - name: snapserve
    type: file
    options:
      path: $GF_PATHS_PROVISIONING/../dashboards
