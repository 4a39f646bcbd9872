# The program lists what may come next; with nothing listed, file names do.
function __trainbench_next
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    $words[1] --complete $words[2..-1] "$current" 2>/dev/null
end
complete -c trainbench -f -n 'count (__trainbench_next) >/dev/null' -a '(__trainbench_next)'
