import assert from 'node:assert/strict';
import { test } from 'node:test';

const site = `http://localhost:${process.env.PORT ?? 3000}`;

test('the front page greets', async () => {
  const response = await fetch(site);
  assert.match(await response.text(), /Welcome/);
});

test('an unknown page is not found', async () => {
  const response = await fetch(`${site}/nowhere`);
  assert.equal(response.status, 404);
});
