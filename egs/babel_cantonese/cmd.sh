# shellcheck shell=bash
# How jobs are started. Any launcher with Kaldi's interface will do, such as "queue.pl --mem 4G".
export train_cmd=utils/run.sh
