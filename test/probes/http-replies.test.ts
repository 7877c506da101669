import { execFile } from 'node:child_process';
import { createServer } from 'node:net';
import { promisify } from 'node:util';
import t from 'tap';
import { createPod, needs, needsProgram } from '../support/pod.js';
import { awaitProbe } from '../support/probing.js';
import { listen } from '../support/servers.js';

t.jobs = 4;

const REPLIES = {
  'bare LF line ends': 'HTTP/1.1 200 OK\nContent-Length: 4\n\nfine',
  '20 KB of headers': `HTTP/1.1 200 OK\r\nSet-Cookie: ${'a'.repeat(20_000)}\r\n\r\nfine`,
  '3,000 headers': `HTTP/1.1 200 OK\r\n${'X-Header: value\r\n'.repeat(3000)}\r\nfine`,
  'Content-Length twice': 'HTTP/1.1 200 OK\r\nContent-Length: 4\r\nContent-Length: 4\r\n\r\nfine',
  'a length and chunks':
    'HTTP/1.1 200 OK\r\nContent-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n2;a=b\r\nfi\r\n2\r\nne\r\n0\r\n\r\n',
  'no reason phrase': 'HTTP/1.0 200\r\n\r\nfine',
  'a folded header, and a space in a name': 'HTTP/1.1 200 OK\r\nA: b\r\n c\r\nMy Header : é\r\n\r\nfine',
  'interim replies':
    'HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\n\r\nfine',
  'a status line and no more': 'HTTP/1.1 200 OK\n',
};

const serve = async (t, answer) =>
  `http://127.0.0.1:${await listen(
    t,
    createServer((socket) => socket.once('data', () => answer(socket))),
  )}/`;

for (const [name, reply] of Object.entries(REPLIES)) {
  t.test(`a 200 with ${name} passes, as it does for curl`, needs(needsProgram('curl')), async (t) => {
    const url = await serve(t, (socket) => socket.end(reply));
    const curl = await promisify(execFile)('curl', ['-qs', '--noproxy', '*', '-w', ' %{http_code}', url]);
    const [body, status] = curl.stdout.split(' ');
    t.equal(status, '200');
    const probe = `${url}#status=200${body && `&body=${body}`}`;
    t.matchStrict(await createPod(t).run(['--birth-deps', probe, '--post-stop', url, 'true']), {
      code: 0,
      stderr: 'ran --post-stop',
    });
  });
}

t.test('what comes after the stated length is not the body', async (t) => {
  const url = await serve(t, (socket) => socket.write('HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nnot fine'));
  await t.resolves(awaitProbe(t, `${url}#body=fine`).fails('the text is not in the body'));
});

t.test('headers that never end are given up on', async (t) => {
  const url = await serve(t, (socket) => socket.write(`HTTP/1.1 200 OK\r\nA: ${'a'.repeat(11 << 20)}`));
  await t.resolves(awaitProbe(t, url).fails('the answer is too long'));
});
