# Builds and digests hashes and strings on threads and in a forked child.
use strict;
use warnings;
use threads;
use Digest::MD5 qw(md5_hex);

sub digest {
    my ($seed) = @_;
    my %table = map { ("key" . $_ * $seed => "x" x ($_ * $seed % 700)) } 1 .. 30000;
    delete @table{ grep { /7/ } keys %table };
    return md5_hex(join ",", map { "$_=$table{$_}" } sort keys %table);
}

$| = 1;
my @threads = map { threads->create(\&digest, $_) } 1 .. 4;
print $_->join, "\n" for @threads;
my $child = fork // die "fork: $!";
print digest(5), "\n" and exit if $child == 0;
waitpid $child, 0;
exit($? != 0);
