global:
  scrape_interval: 5s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: snapserve
    static_configs: [{ targets: ["snapserve:18181"] }]
