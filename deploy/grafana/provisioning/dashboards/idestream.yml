apiVersion: 1

providers:
  - name: idestream
    type: file
    options:
      path: /etc/grafana/dashboards
