import { readFile } from 'node:fs/promises';
import { get, type IncomingMessage } from 'node:http';
import { hostname } from 'node:os';
import { createSecureContext } from 'node:tls';
import { connectTcp } from '../../io/connect.js';
import { startTls } from '../../io/tls.js';
import { attempt, errorCause } from '../../log/errors.js';
import { endpointOf, hostAndPort } from '../../values/hosts.js';
import type { ProbeContext } from '../probe.js';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

export interface PodAddress {
  server: string;
  namespace: string;
  name: string;
}

type Identity = Partial<Record<'pod' | 'serviceaccount', { name?: string }>>;

/** The pod is set up wrongly, so a retry is unlikely to help. The advice is logged once. */
export class SetupError extends Error {
  constructor(
    message: string,
    readonly advice: string,
  ) {
    super(message);
  }
}

export class ApiError extends Error {
  constructor(
    readonly status: number,
    readonly retryAfterSeconds = 0,
  ) {
    super(`the Kubernetes API answered ${status}`);
  }
}

export async function locatePod({ env, namespace, podName }: ProbeContext): Promise<PodAddress> {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  if (!host) {
    throw new SetupError('not in Kubernetes', 'k8s:// works only in a pod, and KUBERNETES_SERVICE_HOST is not set');
  }
  return {
    server: `https://${hostAndPort(host, Number(port || 443))}`,
    namespace: namespace ?? (await readAccountFile('namespace')).toString().trim(),
    // The hostname is not the pod's name in an indexed Job, on the host's network or when the name is long.
    name: podName ?? identityOf(await readToken())?.pod?.name ?? hostname(),
  };
}

/** Lists or watches the one pod. The connection lives until `signal` is aborted. */
export async function requestPods(
  { server, namespace, name }: PodAddress,
  parameters: Record<string, string>,
  signal: AbortSignal,
): Promise<IncomingMessage> {
  const token = await readToken();
  const query = new URLSearchParams({ fieldSelector: `metadata.name=${name}`, ...parameters });
  const url = new URL(`${server}/api/v1/namespaces/${encodeURIComponent(namespace)}/pods?${query.toString()}`);
  const response = await sendRequest(url, token, signal);
  const { statusCode = 0, headers } = response;
  if (statusCode === 200) return response.setEncoding('utf8');
  if (statusCode === 403) {
    throw new SetupError('forbidden to list and watch pods (403)', missingRole(namespace, token));
  }
  throw new ApiError(statusCode, Number(headers['retry-after']) || 0);
}

/** One request on a connection of its own, with no proxy. Resolves at the head of the response. */
async function sendRequest(url: URL, token: string, signal: AbortSignal): Promise<IncomingMessage> {
  // Some clusters give their pods only an intermediate certificate authority, not the root.
  const authorities = createSecureContext({ ca: await readAccountFile('ca.crt'), allowPartialTrustChain: true });
  const { host, port } = endpointOf(url);
  const connection = await startTls(await connectTcp(host, port, signal), host, authorities);
  return new Promise((resolve, reject) => {
    get({
      createConnection: () => connection,
      path: url.pathname + url.search,
      headers: {
        host: url.host,
        'user-agent': 'epitaph',
        authorization: `Bearer ${token}`,
        accept: 'application/json',
      },
    })
      .on('response', (response) => resolve(response.on('error', reject)))
      .on('error', reject)
      .on('close', () => reject(new Error('closed without an answer')));
  });
}

/** The token lasts an hour and the kubelet renews it, so each request reads it again. */
async function readToken(): Promise<string> {
  return (await readAccountFile('token')).toString().trim();
}

async function readAccountFile(file: string): Promise<Buffer> {
  try {
    return await readFile(`${SERVICE_ACCOUNT}/${file}`);
  } catch (error) {
    throw new SetupError(
      `no service account ${file} (${errorCause(error)})`,
      `k8s:// cannot read ${SERVICE_ACCOUNT}/${file}; set automountServiceAccountToken: true on the pod`,
    );
  }
}

function missingRole(namespace: string, token: string): string {
  const account = identityOf(token)?.serviceaccount?.name ?? 'ACCOUNT';
  return (
    `k8s:// needs a Role that lets the service account ${account} list and watch pods: ` +
    `kubectl -n ${namespace} create role epitaph --verb=list,watch --resource=pods && ` +
    `kubectl -n ${namespace} create rolebinding epitaph-${account} --role=epitaph --serviceaccount=${namespace}:${account}`
  );
}

/** A token is a JWT that names the pod and the account that it was issued for. */
function identityOf(token: string): Identity | undefined {
  const claims = Buffer.from(token.split('.')[1] ?? '', 'base64url').toString();
  return attempt(() => (JSON.parse(claims) as { 'kubernetes.io'?: Identity })['kubernetes.io']);
}
