// node cluster_echo.js PORT: the primary accepts, and passes each socket to one of two workers.
'use strict';
const cluster = require('cluster');
const net = require('net');

const WORKERS = 2;

if (cluster.isPrimary) {
    let listening = 0;
    cluster.on('listening', () => ++listening === WORKERS && console.log('ready'));
    for (let i = 0; i < WORKERS; i++) {
        cluster.fork();
    }
} else {
    net.createServer((socket) => {
        console.log(`worker ${cluster.worker.id}`);
        socket.pipe(socket);
    }).listen(Number(process.argv[2]));
}
