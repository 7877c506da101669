// Sends on the new lines of a log a few times a second, and would run for ever.
import { existsSync, readFileSync } from 'node:fs';

const logFile = process.argv[2];
let shipped = 0;

function ship() {
  const lines = existsSync(logFile) ? readFileSync(logFile, 'utf8').split('\n').slice(0, -1) : [];
  for (const line of lines.slice(shipped)) console.log(`shipped: ${line}`);
  shipped = lines.length;
}

setInterval(ship, 150);
process.on('SIGTERM', () => {
  ship();
  process.exit();
});
