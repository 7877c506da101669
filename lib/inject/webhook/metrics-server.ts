// Serves /metrics over plain HTTP, so that Prometheus needs no trust in the certificate, and still sees an expired one.
import { createServer } from 'node:http';
import type { Log } from '../../log/logger.js';
import { type Address, listen, REQUEST_LIMITS } from './listen.js';
import type { Metrics } from './metrics.js';

/** Connections to this port must not use up the descriptors and the memory that admissions need. */
const MAX_CONNECTIONS = 64;

export async function serveMetrics(metrics: Metrics, address: Address, log: Log): Promise<void> {
  const server = createServer(REQUEST_LIMITS, (request, response) => {
    if (request.url?.split('?')[0] !== '/metrics') {
      response.writeHead(404, { 'content-type': 'text/plain' }).end('there is only /metrics\n');
    } else void metrics.page().then(({ type, text }) => response.writeHead(200, { 'content-type': type }).end(text));
  });
  server.maxConnections = MAX_CONNECTIONS;
  log('info', `serving /metrics on ${await listen(server, address, '--metrics-listen', log)}`);
}
