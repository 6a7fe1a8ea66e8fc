#!/usr/bin/env bash
# Checks each deployment file with the tool that reads it. docs/deployment.md says where to get them.
set -euo pipefail
cd "$(dirname "$0")"

for tool in caddy docker-compose helm jq kubernetes-validate promtool shellcheck; do
    command -v "$tool" >/dev/null || { echo "$tool is not on the path." >&2; exit 1; }
done
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

echo "== Scripts"
shellcheck ./*.sh

echo "== Compose"
cp compose/compose*.yaml "$scratch"
sed 's/=$/=example/' compose/env.example >"$scratch/.env"
docker-compose -f "$scratch/compose.yaml" config --quiet
docker-compose -f "$scratch/compose.yaml" -f "$scratch/compose.gpu.yaml" config --quiet

echo "== Caddy"
caddy fmt compose/Caddyfile | diff compose/Caddyfile -
DOMAIN=voice.example.com XDG_DATA_HOME=$scratch caddy validate --config compose/Caddyfile

check_chart() {
    helm lint --strict --quiet helm/offhook "$@"
    helm template offhook helm/offhook "$@" >"$scratch/chart.yaml"
    kubernetes-validate --strict --quiet "$scratch/chart.yaml"
}
echo "== Helm, with the least that it needs"
check_chart --set image=offhook:cpu,host=voice.example.com,secretName=offhook,gpus=0
echo "== Helm, with everything"
check_chart -f helm/example-values.yaml \
    --set-file monitoring.alerts=monitoring/alerts.yaml,monitoring.dashboard=monitoring/dashboard.json

echo "== Alerts"
promtool check rules monitoring/alerts.yaml
promtool test rules monitoring/alerts.test.yaml

echo "== The dashboard's queries"
jq '[.panels[].targets[].expr | gsub("\\$__rate_interval"; "1m")] | to_entries
    | {groups: [{name: "dashboard", rules: map({record: "query_\(.key)", expr: .value})}]}' \
    monitoring/dashboard.json >"$scratch/queries.json"
promtool check rules "$scratch/queries.json"

echo "All passed."
