global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - machines.rules.yml
  - service.rules.yml

scrape_configs:
  - job_name: rotorwatch
    # Ignored by a service that has no tokens configured.
    authorization:
      credentials_file: /rotorwatch-token
    # Docker's DNS returns one address for each replica.
    dns_sd_configs:
      - names: [rotorwatch]
        type: A
        port: 8000
        refresh_interval: 5s
