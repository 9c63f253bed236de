package main

import "muster/runner/worker"

var workerMain = worker.Main
