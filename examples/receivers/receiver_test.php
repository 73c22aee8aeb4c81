<?php

// Run `php receiver_test.php`. It starts the receiver, and sends it requests as the gateway would.

declare(strict_types=1);

$socket = stream_socket_server('tcp://127.0.0.1:0');
$address = stream_socket_get_name($socket, false);
fclose($socket);

// Returns the status of the receiver's answer, or 0 if it is not listening.
$send = function (string $key) use ($address): int {
    [$id, $now, $body] = ['msg_1', time(), '{"type":"webhook.test"}'];
    $signature = base64_encode(hash_hmac('sha256', "$id.$now.$body", $key, true));
    $headers = ["webhook-id: $id", "webhook-timestamp: $now", "webhook-signature: v1,$signature"];
    $request = ['method' => 'POST', 'header' => [...$headers, 'content-type: application/json'], 'content' => $body];
    $answer = @get_headers("http://$address/hook", false, stream_context_create(['http' => $request]));
    return $answer ? (int) explode(' ', $answer[0])[1] : 0;
};

$key = random_bytes(32);
$environment = ['WEBHOOK_FORWARD_SECRET' => 'whsec_' . base64_encode($key)] + getenv();
$receiver = proc_open([PHP_BINARY, '-S', $address, 'receiver.php'], [], $pipes, __DIR__, $environment);
$deadline = time() + 60;
while ($send(random_bytes(32)) === 0 && proc_get_status($receiver)['running'] && time() < $deadline) {
    usleep(50_000);
}

[$signed, $forged] = [$send($key), $send(random_bytes(32))];
proc_terminate($receiver);
if ([$signed, $forged] !== [204, 401]) {
    echo "FAILED: a signed event got $signed and a forged one got $forged, but they must get 204 and 401.\n";
    exit(1);
}
echo "The receiver handles a signed event and refuses a forged one.\n";
