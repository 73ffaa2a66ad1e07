# Turns a file of key:value lines into COPY's text format: line number, key, value.
# The key ends at the first colon, and spaces around the key and the value are dropped.
use strict;
use warnings;

my $path = shift;
my $name = $path eq '-' ? 'standard input' : $path;

die "demo: $name is a directory, not a file\n" if -d $path;
if ($path ne '-')
{
	open STDIN, '<', $path or die "demo: could not open $name: $!\n";
}
my $text = do { local $/ = undef; <STDIN> } // '';
$text =~ s/^\xEF\xBB\xBF//;

my ($number, $events) = (0, 0);
for my $line (split /\r\n|\n|\r/, $text)
{
	$number++;
	# Perl decodes NULs and surrogates, which PostgreSQL refuses.
	utf8::decode($line) and $line !~ /[^\x01-\x{D7FF}\x{E000}-\x{10FFFF}]/
	  or die "demo: line $number of $name is not UTF-8 text; save the file as UTF-8\n";
	next if $line !~ /\S/;

	my @fields = split /:/, $line, 2;
	die "demo: line $number of $name has no colon; each line must be key:value\n" if @fields < 2;
	for (@fields)
	{
		s/^\s+//;
		s/\s+$//;
		s/([\\\t])/\\$1/g;
		utf8::encode($_);
	}
	print join("\t", $number, @fields), "\n";
	$events++;
}
die "demo: $name has no key:value lines\n" if !$events;
