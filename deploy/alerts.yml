# Example Prometheus rules. Set the levels from your own traffic.
groups:
  - name: fraudscore
    rules:
      - alert: FraudscoreModelNotLoading
        expr: fraudscore_model_load_error == 1
        for: 1m
        annotations:
          summary: The old model is still serving. GET /model has the cause in load_error.
      # It compares live versions, so a trial does not set it off.
      - alert: FraudscoreReplicasDisagree
        expr: count(count by (version) (fraudscore_model_info)) > 1
        for: 2m
        annotations:
          summary: Replicas serve different versions.
      - alert: FraudscoreTrialNotScoring
        expr: >
          sum(rate(fraudscore_trial_payments_total{trial="unscored"}[5m]))
          / sum(rate(fraudscore_trial_payments_total[5m])) > 0.01
        for: 15m
        annotations:
          summary: The model on trial cannot score over 1% of payments. The live one answers them.
      - alert: FraudscoreDecisionsNotLogged
        expr: rate(fraudscore_log_failures_total[5m]) > 0
        for: 6m
        annotations:
          summary: Payments are scored, but the decision log does not confirm them.
      - alert: FraudscoreRequestsRefused
        expr: >
          sum(rate(fraudscore_requests_total{status!="200"}[5m]))
          / sum(rate(fraudscore_requests_total[5m])) > 0.01
        for: 5m
        annotations:
          summary: Over 1% of scoring requests are refused.
      - alert: FraudscoreBlockingTooMuch
        expr: >
          sum(rate(fraudscore_decisions_total{decision="block"}[15m]))
          / sum(rate(fraudscore_decisions_total[15m])) > 0.01
        for: 15m
        annotations:
          summary: Over 1% of payments are blocked.
      - alert: FraudscoreScoringWithoutHistory
        expr: rate(fraudscore_history_misses_total[5m]) > 0
        for: 6m
        annotations:
          summary: Payments are scored without their history, so far less fraud is caught.
      # A gauge vanishes when a scrape is missed, which would start `for` again.
      - alert: FraudscoreScoreDrift
        expr: >
          max(last_over_time(fraudscore_score_drift[10m])
          / last_over_time(fraudscore_score_drift_level[10m])) >= 1
        for: 6h
        annotations:
          summary: Scores have moved away from those in validation.
      - alert: FraudscoreFeatureDrift
        expr: >
          max by (feature) (last_over_time(fraudscore_feature_drift[10m])
          / last_over_time(fraudscore_feature_drift_level[10m])) >= 1
        for: 6h
        annotations:
          summary: "{{ $labels.feature }} has moved away from the training data."
