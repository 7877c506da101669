import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { createSecureContext } from 'node:tls';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { changesOf, fingerprintOf } from '../../io/path-changes.js';
import { errorCause, errorMessage, UsageError } from '../../log/errors.js';
import type { Log } from '../../log/logger.js';

interface CertificateFiles {
  cert: string;
  key: string;
}

/** The texts of both files, in PEM. */
export interface KeyPair {
  cert: string;
  key: string;
}

/**
 * Calls `use` with the pair and its expiry now, and again whenever a file has changed. Throws a `UsageError` if the
 * first pair is unusable. If a later pair is unusable, as when only one file has been replaced so far, the last good
 * pair stays in use.
 */
export async function followCertificate(
  files: CertificateFiles,
  use: (pair: KeyPair, end: Date) => void,
  log: Log,
  abort: AbortSignal,
): Promise<void> {
  let current: KeyPair | undefined;
  const load = async (): Promise<void> => {
    const pair = { cert: await readPem('--tls-cert', files.cert), key: await readPem('--tls-key', files.key) };
    if (pair.cert === current?.cert && pair.key === current.key) return;
    const { serialNumber, validTo } = checkPair(pair, files);
    const end = new Date(validTo);
    use((current = pair), end);
    log('info', `using the certificate with the serial number ${serialNumber}, valid until ${end.toISOString()}`);
    if (end.getTime() < Date.now())
      log('warn', `${files.cert} has expired, so the API server will refuse it: renew it`);
  };

  // The fingerprints are taken before the files are read, so that no change is missed.
  const watched = await Promise.all(
    [...new Set([files.cert, files.key])].map(async (path) => ({ path, known: (await fingerprintOf(path)).hash })),
  );
  let loading = load();
  await loading;
  const follow = async (path: string, known: string): Promise<void> => {
    const changes = changesOf(path, known, log, abort);
    while (!(await changes.next()).done) {
      loading = loading.then(load).catch((error) => log('warn', `the last certificate stays: ${errorMessage(error)}`));
    }
  };
  for (const { path, known } of watched) void follow(path, known);
}

async function readPem(flag: string, path: string): Promise<string> {
  const bytes = await readFile(path).catch((error: unknown) => {
    throw new UsageError(`${flag}: cannot read ${path} (${errorCause(error)}): give a file that this user may read`);
  });
  return legacyHookDecode(bytes, 'utf-8');
}

function checkPair(pair: KeyPair, files: CertificateFiles): X509Certificate {
  const certificate = orRefuse(
    () => new X509Certificate(pair.cert),
    () => `--tls-cert: ${files.cert} holds no valid certificate: give it in PEM, as openssl x509 writes it`,
  );
  const key = orRefuse(
    () => createPrivateKey(pair.key),
    () =>
      pair.key.includes('ENCRYPTED')
        ? `--tls-key: ${files.key} has a passphrase: remove it with openssl pkey`
        : `--tls-key: ${files.key} holds no valid private key: give it in PEM, as openssl pkey writes it`,
  );
  if (!certificate.checkPrivateKey(key)) {
    throw new UsageError(`${files.key} is not the key of the first certificate in ${files.cert}: give a pair`);
  }
  orRefuse(
    () => createSecureContext(pair),
    (cause) => `TLS cannot use ${files.cert} (${cause}): issue it again`,
  );
  return certificate;
}

function orRefuse<Result>(read: () => Result, explain: (cause: string) => string): Result {
  try {
    return read();
  } catch (error) {
    throw new UsageError(explain(errorCause(error)));
  }
}
