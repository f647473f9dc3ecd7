#!/usr/bin/env bash
# Fit every file at every budget, and print one line for each. A bad file does not stop the batch.
#
#   bash examples/batch.sh food "200 300 400" examples/engel.csv
#
# Exits with 1 if any fit failed.
set -uo pipefail
target=$1 budgets=$2
shift 2
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# Print one value of the JSON document on standard input, as `jq -r .a.b` would.
pick() { python3 -c 'import json, sys
value = json.load(sys.stdin)
for key in sys.argv[1:]: value = value[key]
print(value)' "$@"; }

failed=0
printf 'file\tbudget\tstatus\tcoverage\tfirst_interval\n'
for file in "$@"; do
    for budget in $budgets; do
        intframe fit "$file" --target "$target" --method surrogate --l2 0 --budget "$budget" \
            -o "$work/model.json" --json >"$work/fit.json"
        case $? in
            0) status=$(pick status <"$work/fit.json") ;;
            2) status="bad-input" ;;
            3) status="no-solution" ;;
            *) exit 130 ;;
        esac
        if [[ $status == optimal || $status == feasible ]]; then
            coverage=$(intframe evaluate "$work/model.json" - --json <"$file" | pick coverage)
            first=$(head -n 2 "$file" | intframe predict "$work/model.json" - | tail -n 1 | cut -d, -f2,3)
        else
            coverage=- first=- failed=1
        fi
        printf '%s\t%s\t%s\t%s\t%s\n' "$file" "$budget" "$status" "$coverage" "$first"
    done
done
exit $failed
