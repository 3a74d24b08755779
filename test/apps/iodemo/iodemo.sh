# Runs io_demo's server and client.
# shellcheck shell=sh
# shellcheck source=test/tools/tools.sh
. "${abs_top_srcdir:?}/test/tools/tools.sh"

# Usage: serve PORT OPTION...
serve() {
    start server 'started listener' io_demo -p "$@"
    server=$started port=${line##*:}
}

stop_server() {
    kill -TERM "$server"
    ends "$1" "$server" server
}

# Usage: keeps_data_intact OPTION... Over tags and active messages, small and large.
keeps_data_intact() {
    serve 0 -q "$@"
    for options in '-d 1:4K' '-d 64K:512K' '-d 8:256K -k 16K -z' '-d 1:4K -A' '-d 64K:512K -A -C 7'; do
        # shellcheck disable=SC2086 # A list of words.
        exits 0 io_demo "127.0.0.1:$port" -q -o read,write -i 40 -w 8 -c 1 -s 1 $options "$@"
        shows 'completed 40 operations: [1-9][0-9]* reads and [1-9][0-9]* writes'
        shows "Client exit with status 'OK'"
    done
    stop_server 0
    shows 'client_id 7' server.log
}

# Usage: survives_a_restart OPTION...
survives_a_restart() {
    serve 0 -q "$@"
    start client 'total:[1-9]' io_demo 127.0.0.1 -p "$port" -q -o read,write -d 1:256K -w 4 \
        -i 0 -y 50ms -P 50ms -t inf "$@"
    client=$started
    kill -KILL "$server"
    ends 137 "$server" server
    awaits "$client" client 'Connect to server .* failed'
    serve "$port" -q -P 50ms -y 50ms "$@"
    awaits "$server" server 'total:[1-9].*total:[1-9]'
    kill -TERM "$client"
    ends 0 "$client" client
    [ "$(grep -c 'Connected to server' client.log)" = 2 ] || fail "expected two connections"
    stop_server 0
}
