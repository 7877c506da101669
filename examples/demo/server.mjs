// Takes a moment to come up, logs each request, and would run for ever.
import { appendFileSync } from 'node:fs';
import { createServer } from 'node:http';

const [port, logFile] = process.argv.slice(2);
const server = createServer((request, response) => {
  appendFileSync(logFile, `${request.method} ${request.url}\n`);
  response.end(`hello, ${request.url.slice(1)}`);
});
setTimeout(() => server.listen(Number(port), '127.0.0.1'), 700);
