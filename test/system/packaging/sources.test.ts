import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { root } from '../../support/pod.js';

t.setTimeout(600_000);
const script = (name) => join(root, 'tools/build', name);
const fetchSources = (...args) => spawnSync(script('fetch-sources.sh'), args, { encoding: 'utf8' });
const needsBusybox = {
  skip: !existsSync('/usr/share/doc/busybox-static/copyright') && "it needs Debian's package busybox-static",
  timeout: 600_000,
};

t.test(
  'the base of the kubexit image has a cp, its licence, and an origin that can be fetched',
  needsBusybox,
  async (t) => {
    const directory = t.testdir();
    const image = join(directory, 'image');
    execFileSync(script('busybox-root.sh'), [image]);
    execFileSync(join(image, 'bin/cp'), [join(image, 'licenses/busybox.txt'), join(directory, 'copy')]);
    t.matchStrict(readFileSync(join(directory, 'copy'), 'utf8'), /General Public License/);

    const origin = join(image, 'licenses/busybox-origin.txt');
    const { status, stderr } = fetchSources(join(directory, 'sources'), origin);
    if (/superseded|no Debian mirror/.test(stderr) && isOutOfDate())
      return t.skip("apt's packages are out of date here");
    t.equal(status, 0, 'fetched', { stderr });
    const files = readdirSync(join(directory, 'sources')).join('\n');
    const version = /source package busybox (?:\d+:)?(\S+)/.exec(readFileSync(origin, 'utf8'))[1];
    t.matchStrict(files, `busybox_${version}.dsc`);
    t.matchStrict(files, /^busybox_.*\.orig\.tar/m);
    t.matchStrict(files, /^glibc_.*\.orig\.tar/m, 'with the C library that is linked into it');
  },
);

/** Whether the installed busybox is one that no mirror known to apt offers. */
function isOutOfDate() {
  const installed = execFileSync('dpkg-query', ['--show', '--showformat=${Version}', 'busybox-static']);
  return !execFileSync('apt-cache', ['madison', 'busybox-static']).includes(` ${installed} `);
}

t.test('a source that cannot be had is an error', needsBusybox, async (t) => {
  const directory = t.testdir();
  const fetch = (text) => {
    writeFileSync(join(directory, 'list'), text);
    return fetchSources(join(directory, 'sources'), join(directory, 'list'));
  };
  t.matchStrict(fetch('libc.so.6\n'), { status: 1, stderr: /names no source package/ });
  t.matchStrict(fetch('libc6 0.1, from the source package glibc 0.1\n'), {
    status: 1,
    stderr: /glibc=0\.1|no Debian mirror/,
  });
});
