// The job. It does not retry, so it fails unless the server is up.
import { setTimeout as pause } from 'node:timers/promises';

for (const name of ['one', 'two', 'three']) {
  await pause(200);
  const response = await fetch(`http://127.0.0.1:${process.argv[2]}/${name}`);
  console.log(`client got: ${await response.text()}`);
}
