import shutil
import subprocess

import yaml

from tests.support import ROOT


def test_the_rules_fire_through_a_missed_scrape_and_only_past_each_level(need, tmp_path):
    promtool = need(shutil.which("promtool"), "promtool")
    missed = "{0}x200 stale {0}x200".format
    series = {
        'feature_drift{feature="moved"}': missed(0.3),
        'feature_drift_level{feature="moved"}': missed(0.25),
        'feature_drift{feature="seasonal"}': missed(0.9),
        'feature_drift_level{feature="seasonal"}': missed(2),
        "score_drift": missed(0.3),
        "score_drift_level": missed(0.25),
        "history_misses_total": "0+5x402",
        "log_failures_total": "7x402",
        'model_info{instance="a",version="live"}': "1x402",
        'model_info{instance="b",version="live"}': "1x402",
        'trial_share{instance="a",version="tried"}': "0.5x402",
        'trial_payments_total{live="allow",trial="allow"}': "0+90x402",
        'trial_payments_total{live="allow",trial="unscored"}': "0+2x402",
    }
    firing = {"FeatureDrift": [{"feature": "moved"}], "ScoreDrift": [{}]}
    firing |= {"ScoringWithoutHistory": [{}], "DecisionsNotLogged": []}
    firing |= {"TrialNotScoring": [{}], "ReplicasDisagree": []}
    (group,) = yaml.safe_load((ROOT / "deploy/alerts.yml").read_text())["groups"]
    summaries = {rule["alert"]: rule["annotations"]["summary"] for rule in group["rules"]}

    def expected(name, labels):
        summary = summaries[f"Fraudscore{name}"].replace("{{ $labels.feature }}", "moved")
        return {"exp_labels": labels, "exp_annotations": {"summary": summary}}

    case = {
        "interval": "1m",
        "input_series": [{"series": f"fraudscore_{s}", "values": v} for s, v in series.items()],
        "alert_rule_test": [
            {
                "eval_time": "365m",
                "alertname": f"Fraudscore{name}",
                "exp_alerts": [expected(name, labels) for labels in alerts],
            }
            for name, alerts in firing.items()
        ],
    }
    rules = [str(ROOT / "deploy/alerts.yml")]
    (tmp_path / "test.yml").write_text(yaml.dump({"rule_files": rules, "tests": [case]}))
    subprocess.run([promtool, "test", "rules", tmp_path / "test.yml"], check=True)
