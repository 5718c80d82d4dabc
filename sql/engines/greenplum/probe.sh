#!/bin/sh
# What each external table runs on each host. Any failure would fail the whole query, so it always
# succeeds, with one row: the segment, then either a failure or a report.

# One line of printable ASCII that is framed as a report, and lacks COPY's end marker.
is_report() {
    case $1 in
    *[!\ -~]* | *\\.*) return 1 ;;
    '{"format":'[0-9]*'}') return 0 ;;
    *) return 1 ;;
    esac
}

# The settings come from the segment's configuration file, where no SET can reach.
output=$("${GPHOME:+$GPHOME/bin/}gpu-probe" report --config "$GP_SEG_PG_CONF" --data-dir "$GP_SEG_DATADIR" \
    @ARGUMENT@ 2>&1 </dev/null)
status=$?
export LC_ALL=C

report=$output
if ! is_report "$report"; then
    # The loader or a preloaded library may have written to stderr as well.
    report=$(printf '%s\n' "$output" | grep -a -o -m 1 '{"format":.*')
    is_report "$report" || report=
fi

if [ -n "$report" ] && [ "$status" -le 2 ]; then
    printf '%s\t\t%s\n' "$GP_SEGMENT_ID" "$report"
else
    # Printable ASCII without the backslash.
    said=$(printf '%.300s' "$output" | tr -c ' -[]-~' ' ')
    printf '%s\texit status %s%s\t\n' "$GP_SEGMENT_ID" "$status" "${said:+: $said}"
fi
