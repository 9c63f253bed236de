# shellcheck shell=bash disable=SC2163
# The first process in a container. It takes variables as arguments, and reads one command line up to a NUL.
# The command is its child, because the kernel would not let a timer kill a process 1.
export "$@"
printf '\nmuster:inside\n'
read -r -t 60 -d '' line || exit
eval "$line" <&0 &
trap 'kill $!' TERM INT
# The shell's own note of a killed child would only quote the command line.
while wait $! 2>/dev/null; status=$?; kill -0 $! 2>/dev/null; do :; done
exit $status
