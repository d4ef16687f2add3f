"""`speado train words`: word taggers."""
