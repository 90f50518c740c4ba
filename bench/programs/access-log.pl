# Writes a web server's log, parses it into nested hashes and summarises each client's sessions.
use strict;
use warnings;

srand 1;
my $checksum = 0;
for my $day (1 .. 3) {
    my @lines = map {
        sprintf '10.0.%d.%d "GET /shop/%d/item/%d?ref=%s" %d', rand 40, rand 250, rand 30, rand 5000, 'x' x rand 60, rand 9000
    } 1 .. 25_000;
    my %clients;
    for my $line (@lines) {
        my ($client, $path, $query, $bytes) = $line =~ /^(\S+) "GET ([^?]+)\?(\S*)" (\d+)$/ or die "bad line: $line";
        push @{ $clients{$client} }, { path => [split m{/}, $path], query => $query, bytes => $bytes };
    }
    for my $client (sort keys %clients) {
        my $summary = join ',', map { "$_->{path}[2]:$_->{bytes}" } sort { $a->{bytes} <=> $b->{bytes} } @{ $clients{$client} };
        $checksum += unpack '%32C*', $summary;
    }
}
print "$checksum\n";
