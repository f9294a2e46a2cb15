global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: idestream # the alert WorkerDown looks for this name
    static_configs:
      - targets: ["worker-kdd99:8000", "worker-covertype:8000", "worker-power:8000"]
